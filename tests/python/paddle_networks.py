"""Networks for Paddle to write: its own classifiers, and a small one for each family of operators.

Only `paddle_writer.py` imports this, in a process of its own.
"""

from __future__ import annotations

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.base.layer_helper import LayerHelper
from paddle.vision import models, ops

CASES = {}


class Input:
    """An input, with None for the sizes that change, and its shape in each run."""

    def __init__(self, declared, *shapes, dtype="float32", bounds=None):
        self.declared, self.shapes = declared, shapes or (declared,)
        self.dtype, self.bounds = dtype, bounds


def case(*inputs):
    def register(network):
        CASES[network.__name__] = network, inputs
        return network

    return register


def image(channels):
    return Input([None, channels, None, None], [1, channels, 12, 16], [2, channels, 11, 7])


CUBE = Input([None, 4, 6], [2, 4, 6], [3, 4, 6])
PHOTO = Input([None, 3, None, None], [1, 3, 64, 64], [2, 3, 40, 56])


@case(PHOTO)
def resnet18():
    return models.resnet18(num_classes=10)


@case(PHOTO)
def mobilenet_v3():
    return models.mobilenet_v3_small(num_classes=10)


@case(image(4))
class Convolutions(nn.Layer):
    def __init__(self):
        super().__init__()
        self.layers = nn.LayerList(
            [
                nn.Conv2D(4, 6, 3, stride=2, padding="SAME", dilation=1),
                nn.Conv2D(4, 6, [3, 2], padding=[0, 1, 2, 3], dilation=[2, 1], groups=2),
                nn.Conv2D(4, 4, 3, padding="VALID", groups=4),
                nn.Conv1D(4, 3, 3, padding=1),
            ]
        )
        self.last = nn.Conv2D(4, 5, 3, padding=[1, 2], data_format="NHWC")
        self.norm = nn.BatchNorm2D(5, data_format="NHWC")

    def forward(self, x):
        last = self.norm(self.last(x.transpose([0, 2, 3, 1])))
        pooled = F.max_pool2d(last, 2, data_format="NHWC")
        return *[layer(x) for layer in self.layers[:3]], self.layers[3](x.flatten(2)), pooled


@case(image(4))
class TransposedConvolutions(nn.Layer):
    def __init__(self):
        super().__init__()
        self.doubling = nn.Conv2DTranspose(4, 3, 2, stride=2)
        self.padded = nn.Conv2DTranspose(4, 6, 3, 2, [1, 0], output_padding=1, groups=2)
        self.depthwise = nn.Conv2DTranspose(4, 4, 4, 2, 1, groups=4)

    def forward(self, x):
        return self.doubling(x), self.padded(x), self.depthwise(x)


@case(image(3))
class Pools(nn.Layer):
    def forward(self, x):
        return (
            F.max_pool2d(x, 3, 2, 1),
            F.max_pool2d(x, 3, 2, ceil_mode=True),
            F.max_pool2d(x, 3, 2, "SAME"),
            F.avg_pool2d(x, 3, 2, 1),
            F.avg_pool2d(x, [3, 2], 2, 1, exclusive=False),
            F.avg_pool2d(x, 2, 2, ceil_mode=True),
            F.avg_pool2d(x, 2, 2, 1, ceil_mode=True, exclusive=False),
            F.avg_pool2d(x, [3, 4], [2, 1], "SAME", exclusive=False),
            F.avg_pool2d(x, 3, [1, 2], [2, 0, 0, 1], ceil_mode=True, exclusive=False),
            F.max_pool2d(x, 2, 2, 1, ceil_mode=True).clip(min=-9),
            F.adaptive_avg_pool2d(x, 1),
            F.adaptive_avg_pool2d(x, [5, 3]),
            F.adaptive_avg_pool2d(x, [1, 40]),
            F.adaptive_max_pool2d(x, [3, 4]),
        )


@case(image(3))
class Interpolations(nn.Layer):
    def forward(self, x):
        size = paddle.shape(x)[2:]
        return (
            F.interpolate(x, scale_factor=2, mode="nearest"),
            F.interpolate(x, scale_factor=2, mode="nearest", align_mode=1),
            F.interpolate(x, size=[9, 20], mode="nearest"),
            F.interpolate(x, size=size * 3, mode="nearest"),
            F.interpolate(x, size=[size[0] + 3, 5], mode="bilinear"),
            F.interpolate(x, scale_factor=[1.5, 0.7], mode="bilinear"),
            F.interpolate(x, size=[15, 9], mode="bilinear", align_corners=True),
            F.interpolate(x, size=[15, 9], mode="bilinear", align_mode=1),
            F.interpolate(x, size=[1, 9], mode="bilinear"),
            F.interpolate(x, size=[15, 9], mode="bicubic"),
            # It adds a column in the first run, and nothing in the second.
            F.interpolate(x, scale_factor=1.07, mode="bilinear"),
        )


@case(image(4))
class Rearrangements(nn.Layer):
    def forward(self, x):
        grid = F.tanh(x[:, :2].transpose([0, 2, 3, 1])) * 1.2
        return (
            F.pixel_shuffle(x, 2),
            F.channel_shuffle(x, 2),
            F.pad(x, [1, 2, 0, 3], value=0.5),
            F.pad(x, [1, 2, 3, 1], mode="reflect"),
            F.pad(x, [1, 2, 3, 1], mode="replicate"),
            F.pad(x, [0, 0, 1, 0, 0, 2, 1, 1]),
            F.grid_sample(x, grid, align_corners=False),
            paddle.roll(x, [2, -3], [2, 3]),
            paddle.flip(x, [1, 3]),
        )


@case(CUBE)
class Activations(nn.Layer):
    def __init__(self):
        super().__init__()
        self.shared, self.channelwise = nn.PReLU(), nn.PReLU(4)

    def forward(self, x):
        x = x * 3
        plain = [F.relu, F.relu6, F.sigmoid, F.tanh, F.silu, F.swish, F.mish, F.gelu, F.hardswish]
        plain += [F.hardsigmoid, F.softplus, F.softmax, F.log_softmax, F.selu, F.softsign]
        return (
            *[function(x) for function in plain],
            F.gelu(x, approximate=True),
            F.hardsigmoid(x, 0.2, 0.4),
            F.leaky_relu(x, 0.1),
            F.elu(x, 0.7),
            F.softplus(x, 2.0, 3.0),
            F.hardtanh(x, -0.5, 2.0),
            F.softmax(x, 1),
            self.shared(x),
            self.channelwise(x),
            F.dropout(x, 0.3, training=False),
            F.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
        )


@case(CUBE, Input([6], [6], [6], bounds=(0.5, 2)))
class Arithmetic(nn.Layer):
    def forward(self, x, y):
        whole, divisor = (x * 20).astype("int64"), (y * 3 + 1).astype("int64")
        positive = [paddle.sqrt, paddle.rsqrt, paddle.log, paddle.reciprocal]
        plain = [paddle.exp, paddle.abs, paddle.floor, paddle.ceil, paddle.square, paddle.erf]
        plain += [paddle.sin, paddle.cos, paddle.sign]
        return (
            *[function(y) for function in positive],
            *[function(x) for function in plain],
            *[x + y, x - y, x * y, x / y, y**x, x**2, 1 - x, x / 4],
            *[paddle.maximum(x, y), paddle.minimum(x, y), paddle.add_n([x, x * y, x])],
            *[paddle.round(paddle.floor(x * 8) / 2), paddle.clip(x, -0.5, 0.2), x.clip(min=0)],
            *[whole // divisor, whole % divisor, whole * 3 + 1, x % y, whole.clip(-3, 5)],
            *[paddle.round(x * 0 + 0.49999997), paddle.round(x * 0 + 8388609) - 8388608],
            *[whole.astype("float32") * 0.1 // (x * 0 + 0.1), paddle.logical_not(whole)],
            (x * 1e-30) % (y * 1e-30),
            paddle.scale(x, 2.0, 3.0, bias_after_scale=False),
            *[x > y, x >= y, x < y, x <= y, whole == divisor, whole != divisor],
            *[paddle.logical_and(x > 0, x < y), paddle.logical_or(x < 0, x > y), ~(x > 0)],
            *[paddle.logical_xor(x > 0, x > y), paddle.logical_not(x > 0), (x > 0) & (x < y)],
            paddle.where(x > 0, x, x * y),
        )


@case(CUBE)
class Reductions(nn.Layer):
    def forward(self, x):
        return (
            *[x.mean(), x.mean([1, 2], keepdim=True), x.sum(-1), x.max(1), x.min(0), x.prod(2)],
            *[(x > 0).sum(1), (x > 1).any(1), (x > -1).all(2), paddle.cumsum(x, 1)],
            *[x.argmax(1), x.argmin(-1, keepdim=True), x.argmax(), x.argmax(2, dtype="int32")],
            *paddle.topk(x, 3),
            *paddle.topk(x, paddle.shape(x)[0], axis=1, largest=False),
            paddle.argsort(x, 1, descending=True),
            F.normalize(x, axis=1),
        )


@case(CUBE)
class Shapes(nn.Layer):
    def forward(self, x):
        batch = paddle.shape(x)[0]
        return (
            *[x.reshape([0, -1, 3]), x.reshape([batch * 2, 12]), x.flatten(), x.flatten(0, 1)],
            *[x.unsqueeze([0, 2]), x.unsqueeze(-1), x[:, :1].squeeze([1, 2]), x[:, 1], x[-1]],
            *[x[:, 1:batch], x[:, ::2, 5:0:-2], x[..., None, 2:], x.transpose([2, 0, 1])],
            *[paddle.concat([x, x * 2], -1), paddle.stack([x, x * 2], 1), x.tile([2, 1, batch])],
            *paddle.split(x, 2, 1),
            *paddle.split(x, [1, -1, 2], 2),
            *paddle.unstack(x, 1),
            *paddle.unbind(x, 1),
            *[x[:, :1].expand([2, -1, batch, 6]), x[:1].expand_as(x), x.tile([2]), x.numel()],
            *[paddle.full([batch, 2], 1.5), paddle.ones_like(x, "int32"), paddle.shape(x)],
            *[paddle.arange(batch * 3), paddle.arange(0.5, 3, 0.5), paddle.linspace(0, 1, 5)],
            *paddle.meshgrid(paddle.arange(batch), paddle.arange(4)),
            *[
                x + paddle.to_tensor([1.0, 2, 3, 4, 5, 6]),
                paddle.assign(x),
                paddle.triu(x, 1),
                paddle.tril(x),
                x[:, ::-1],
                x[:, :, -2::-1],
                x[:, :, 4:-1:-1],
                x[:, -1:],
                x[:, :, 9:-9:-1],
                x[:, batch - 3],
                x[:, :1].squeeze([1, -2]),
                paddle.full([2], -float("inf")),
            ],
        )


@case(CUBE, Input([None], [3], [5], dtype="int64", bounds=(0, 4)))
class Indexing(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(4, 5, padding_idx=2)

    def forward(self, x, ids):
        changed = x * 1
        changed[:, 1:3] = 2.0
        changed[:, :, 0] = x[:, :, 5]
        return (
            *[paddle.gather(x, ids, 1), paddle.index_select(x, ids, 2), self.table(ids)],
            paddle.gather_nd(x, paddle.stack([ids % 2, ids], 1)),
            paddle.take_along_axis(x, x.argmax(2, keepdim=True), 2, broadcast=False),
            *[F.one_hot(ids, 4), changed],
        )


@case(CUBE)
class Selections(nn.Layer):
    def forward(self, x):
        return paddle.nonzero(x > 0.5), paddle.masked_select(x, x > 0.5) * 2


@case(image(4))
class Normalizations(nn.Layer):
    def __init__(self):
        super().__init__()
        self.group, self.instance = nn.GroupNorm(2, 4), nn.InstanceNorm2D(4)
        self.layer, self.rows = nn.LayerNorm([2, 2]), nn.BatchNorm1D(4)

    def forward(self, x):
        pixels = x.transpose([0, 2, 3, 1]).reshape([-1, 2, 2])
        return self.group(x), self.instance(x), self.layer(pixels), self.rows(x.mean([2, 3]))


@case(CUBE)
class Products(nn.Layer):
    def forward(self, x):
        return (
            paddle.matmul(x, x, transpose_y=True),
            paddle.matmul(x, x[0], transpose_x=True),
            paddle.matmul(x, x[0, 0], transpose_y=True),
            paddle.bmm(x, x.transpose([0, 2, 1])),
        )


def convolution_block(inputs, outputs, stride):
    conv = nn.Conv2D(inputs, outputs, 3, stride, 1, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs), nn.Hardswish())


@case(Input([None, 3, None, None], [1, 3, 32, 48], [2, 3, 16, 24]))
class TextDetector(nn.Layer):
    """In the manner of DB: a pyramid of features, and a head of transposed convolutions."""

    def __init__(self):
        super().__init__()
        self.stages = nn.LayerList([convolution_block(size, 8, 2) for size in (3, 8, 8)])
        self.up, self.norm = nn.Conv2DTranspose(16, 4, 2, 2), nn.BatchNorm(4, act="relu")
        self.out = nn.Conv2DTranspose(4, 1, 2, 2)

    def forward(self, x):
        fine = self.stages[1](self.stages[0](x))
        coarse = F.upsample(self.stages[2](fine), scale_factor=2, mode="nearest", align_mode=1)
        features = paddle.concat([fine + coarse, coarse], 1)
        return F.sigmoid(self.out(self.norm(self.up(features))))


LINE = Input([None, 3, 8, None], [1, 3, 8, 20], [3, 3, 8, 14])


@case(LINE)
class RecurrentReader(nn.Layer):
    """In the manner of CRNN."""

    def __init__(self):
        super().__init__()
        self.features = convolution_block(3, 6, 2)
        self.lstm, self.head = nn.LSTM(6, 5, 2, "bidirectional"), nn.Linear(10, 7)

    def forward(self, x):
        columns = F.max_pool2d(self.features(x), [4, 1]).squeeze(2).transpose([0, 2, 1])
        sequence, (hidden, cell) = self.lstm(columns)
        return F.softmax(self.head(sequence), 2), hidden, cell


@case(CUBE)
class Recurrences(nn.Layer):
    def __init__(self):
        super().__init__()
        self.gru, self.lstm = nn.GRU(6, 3, 2), nn.LSTM(6, 4)
        self.simple = nn.SimpleRNN(6, 3, direction="bidirect")

    def forward(self, x):
        state = x[:, :, 0].unsqueeze(0)
        cut, _ = self.lstm(x, sequence_length=paddle.arange(paddle.shape(x)[0]) + 2)
        return *self.gru(x), *self.simple(x), self.lstm(x, (state, state * 2))[0], cut


@case(LINE)
class AttentiveReader(nn.Layer):
    """In the manner of SVTR."""

    def __init__(self):
        super().__init__()
        self.features, self.norm = convolution_block(3, 8, 2), nn.LayerNorm(8)
        self.qkv, self.head = nn.Linear(8, 24), nn.Linear(8, 7)

    def forward(self, x):
        features = self.features(x)
        width = paddle.shape(features)[3]
        tokens = features.flatten(2).transpose([0, 2, 1])
        qkv = self.qkv(self.norm(tokens)).reshape([0, -1, 3, 2, 4]).transpose([2, 0, 3, 1, 4])
        weights = F.softmax((qkv[0] * 0.5).matmul(qkv[1].transpose([0, 1, 3, 2])))
        mixed = tokens + weights.matmul(qkv[2]).transpose([0, 2, 1, 3]).reshape([0, -1, 8])
        return self.head(F.gelu(mixed).reshape([0, 4, width, 8]).mean(1))


def operator(kind, inputs, dtypes=None, **attributes):
    """Adds an operator to a .pdmodel, and gives its outputs, which have those slots and dtypes."""
    helper, dtypes = LayerHelper(kind), dtypes or {"Out": "float32"}
    outputs = {slot: helper.create_variable_for_type_inference(dtypes[slot]) for slot in dtypes}
    helper.append_op(type=kind, inputs=inputs, outputs=outputs, attrs=attributes)
    return tuple(outputs.values())


@case(Input([None, 4, 3, 5], [1, 4, 3, 5], [2, 4, 3, 5]))
class OldOperators(nn.Layer):
    """Those of models that Paddle 1 and early versions of 2 wrote."""

    def __init__(self):
        super().__init__()
        self.bias, self.weight = self.create_parameter([4]), self.create_parameter([15, 2])

    def forward(self, x):
        if paddle.framework.in_dynamic_or_pir_mode():
            return x * self.bias.sum() + self.weight.sum()
        sizes = {"scale": 2.0, "align_corners": False}
        return (
            operator("elementwise_add", {"X": x, "Y": self.bias}, axis=1),
            operator("mul", {"X": x, "Y": self.weight}, x_num_col_dims=2),
            operator("matmul", {"X": x, "Y": x}, transpose_Y=True, alpha=0.5),
            operator("flatten2", {"X": x}, {"Out": "float32", "XShape": "float32"}, axis=2)[0],
            operator("nearest_interp", {"X": x}, interp_method="nearest", **sizes),
            operator("bilinear_interp", {"X": x}, interp_method="bilinear", out_h=5, out_w=4),
            operator("top_k", {"X": x}, {"Out": "float32", "Indices": "int64"}, k=2),
            operator("fill_constant_batch_size_like", {"Input": x}, shape=[3, 1], output_dim_idx=1),
            operator("shuffle_channel", {"X": x}, group=2),
            operator("mean", {"X": x}),
        )


def multiclass_nms(boxes, scores, **attributes):
    """Paddle has the operator but no function for it, so detectors each add it themselves."""
    defaults = {"score_threshold": 0.3, "nms_top_k": 20, "keep_top_k": 12, "nms_threshold": 0.4}
    defaults |= {"normalized": True, "nms_eta": 1.0, "background_label": -1}
    attributes = defaults | attributes
    if paddle.framework.in_dynamic_or_pir_mode():
        return paddle._C_ops.multiclass_nms3(boxes, scores, None, *attributes.values())
    outputs = {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"}
    return operator("multiclass_nms3", {"BBoxes": boxes, "Scores": scores}, outputs, **attributes)


@case(
    Input([None, 16, None, None], [1, 16, 4, 4], [2, 16, 3, 5]),
    Input([None, 2], [1, 2], [2, 2], dtype="int32", bounds=(60, 200)),
)
class YoloHead(nn.Layer):
    def forward(self, x, sizes):
        anchors = [30, 40, 70, 50]
        boxes, scores = ops.yolo_box(x, sizes, anchors, 3, 0.3, 32, scale_x_y=1.05)
        aware = ops.yolo_box(x, sizes, anchors, 2, 0.3, 16, False, iou_aware=True)
        kept = multiclass_nms(boxes, scores.transpose([0, 2, 1]), normalized=False)
        return boxes, scores, *aware, *kept


@case(
    Input([None, 30, 4], [1, 30, 4], [3, 30, 4], bounds=(0, 0.5)),
    Input([None, 3, 30], [1, 3, 30], [3, 3, 30], bounds=(0, 1)),
)
class Suppressions(nn.Layer):
    def forward(self, corners, scores):
        boxes = paddle.concat([corners[..., :2], corners[..., :2] + corners[..., 2:]], 2)
        return (
            *multiclass_nms(boxes, scores, background_label=0, keep_top_k=-1, nms_top_k=-1),
            *multiclass_nms(boxes, scores, nms_threshold=0.7, nms_eta=0.8, keep_top_k=40),
            *multiclass_nms(boxes, scores, score_threshold=2.0),
            *ops.matrix_nms(boxes, scores, 0.2, 0.3, 20, 15, return_index=True),
            *ops.matrix_nms(boxes * 40, scores, 0.2, 0.3, -1, -1, True, 2.0, -1, False),
            *ops.matrix_nms(boxes, scores, 2.0, 0.3, 20, 15),
        )


@case(
    Input([None, 3, None, None], [1, 3, 32, 32], [2, 3, 24, 40]),
    Input([None, 2], [1, 2], [2, 2], bounds=(0.5, 2)),
)
class AnchorFreeDetector(nn.Layer):
    """In the manner of PP-YOLOE and PicoDet: each cell gives its distances to a box's sides."""

    def __init__(self):
        super().__init__()
        self.features = nn.Conv2D(3, 23, 8, 8)

    def forward(self, x, scale):
        features = self.features(x)
        rows, columns = paddle.shape(features)[2], paddle.shape(features)[3]
        ys, xs = paddle.meshgrid(paddle.arange(rows), paddle.arange(columns))
        points = paddle.stack([xs, ys], -1).astype("float32").reshape([-1, 2]) + 0.5
        classes, bins = paddle.split(features.flatten(2), [3, 20], 1)
        bins = F.softmax(bins.reshape([-1, 4, 5, rows * columns]).transpose([0, 3, 1, 2]))
        near, far = paddle.split(paddle.matmul(bins, paddle.linspace(0, 4, 5)), 2, -1)
        boxes = paddle.concat([points - near, points + far], -1) * 8
        boxes /= scale.tile([1, 2]).unsqueeze(1)
        found, _, counts = multiclass_nms(boxes, F.sigmoid(classes))
        return found, counts, found[:, 2:].clip(min=0)


@case(Input([None, 3, None, None], [1, 3, 16, 16], [2, 3, 12, 20]))
class SsdHead(nn.Layer):
    def __init__(self):
        super().__init__()
        self.offsets = nn.Conv2D(3, 16, 4, 4)

    def forward(self, x):
        features = self.offsets(x)
        priors, spreads = ops.prior_box(features, x, [4.0], [8.0], [2.0], flip=True, clip=True)
        ordered = ops.prior_box(
            features, x, [3.0, 5.0], [6.0, 9.0], [1.0, 3.0], steps=[4.0, 3.0], offset=0.3,
            min_max_aspect_ratios_order=True,
        )  # fmt: skip
        priors, spreads = priors.reshape([-1, 4]), spreads.reshape([-1, 4])
        offsets = features.transpose([0, 2, 3, 1]).reshape([0, -1, 4])
        by_rows = offsets.transpose([1, 0, 2])
        return (
            *ordered,
            ops.box_coder(priors, spreads, offsets, "decode_center_size"),
            ops.box_coder(
                priors * 9, [0.1, 0.1, 0.2, 0.2], by_rows, "decode_center_size", False, 1
            ),
        )


@case(
    Input([2, 3, None, None], [2, 3, 12, 16], [2, 3, 9, 10]),
    Input([5, 4], [5, 4], [5, 4], bounds=(0, 9)),
)
class Regions(nn.Layer):
    def forward(self, x, corners):
        boxes = paddle.concat([corners[:, :2], corners[:, :2] + corners[:, 2:]], 1)
        counts = paddle.to_tensor([2, 3], "int32")
        return (
            ops.roi_align(x, boxes, counts, (3, 2), 0.5),
            ops.roi_align(x, boxes, counts, 2, 1.0, 2, aligned=False),
        )


@case(image(4))
class DeformableConvolution(nn.Layer):
    def __init__(self):
        super().__init__()
        self.offsets, self.conv = nn.Conv2D(4, 27, 3, 1, 1), ops.DeformConv2D(4, 6, 3, 1, 1)

    def forward(self, x):
        offsets, mask = paddle.split(self.offsets(x), [18, 9], 1)
        return self.conv(x, offsets, F.sigmoid(mask))


@case(CUBE)
class Unknown(nn.Layer):
    def forward(self, x):
        return paddle.lgamma(x), paddle.digamma(x), paddle.lgamma(x * 2)
