#pragma once

// The threads of a block, in every kernel of sampling.
constexpr int32_t SAMPLE_THREADS = 256;
constexpr int32_t FEATURE_MAX_PARTS = 64;
// The words that a thread of a gather loads before it stores the first.
constexpr int32_t FEATURE_WORDS_IN_FLIGHT = 4;

// A vector of int32 or int64. Its data is NULL if it is absent.
struct IdArray {
    const void* data;
    int32_t is_narrow;
};

// A count that an earlier kernel left at `at`, or `value` if that is NULL.
struct Tally {
    const int64_t* at;
    int64_t value;
};

struct IdSpan {
    Tally first;
    Tally end;
};

struct CsrArrays {
    IdArray indptr;
    IdArray indices;
    IdArray edge_ids;
    int64_t row_count;
};

// A `fault` starts at 0, and gets the complement of the first index whose input is bad.
struct ReadIdsParams {
    IdArray ids;
    int64_t count;
    // Each id is below this. One that is not becomes 0.
    uint64_t limit;
    // Unless this is negative, each id gets it plus its index, above its own `id_bits`.
    int64_t first_tag;
    int32_t id_bits;
    int64_t* out;
    unsigned long long* fault;
};

struct SplitKeysParams {
    int64_t* keys;
    int64_t* tags;
    int64_t count;
    int32_t id_bits;
};

struct OffsetsParams {
    // As many as the span is long, from index 0. A negative one counts as 0.
    IdArray counts;
    IdSpan span;
    uint64_t* block_sums;
    Tally base;
    // One more than the counts, from `base` on. The last is also written to `end`.
    int64_t* offsets;
    int64_t* end;
    // If there is one, no count may be negative, and the last offset must be `expected_end`.
    unsigned long long* fault;
    int64_t expected_end;
};

struct RepeatParams {
    const int64_t* values;
    const int64_t* offsets;
    int64_t value_count;
    int64_t* out;
    int64_t out_count;
};

// Keeps the entries whose first column is not negative. The third may be NULL.
struct KeepParams {
    const int64_t* from[3];
    int64_t* to[3];
    Tally count;
    uint64_t* block_sums;
    int64_t* kept;
};

struct StitchParams {
    const int64_t* positions;
    const int64_t* offsets;
    int64_t position_count;
    // These have an entry for each node of the request.
    int64_t* all_counts;
    unsigned long long* is_answered;
    const int64_t* all_offsets;
    unsigned long long* fault;
    IdArray values;
    int64_t value_count;
    int64_t* merged;
};

// Every bit of an empty one is set.
struct NumberingSlot {
    uint64_t key;
    uint64_t number;
};

struct NumberingParams {
    // There are 2^slot_bits, of which at most half get used.
    NumberingSlot* slots;
    int32_t slot_bits;
    // The keys in this span become their numbers.
    int64_t* keys;
    IdSpan span;
    // The key of each number, and how many there are before and after.
    int64_t* nodes;
    Tally known;
    int64_t* known_after;
    uint64_t* block_sums;
    // For a lookup in which every key must be found, and else NULL.
    unsigned long long* fault;
};

// The options and the tables of src/sampling. What a law does not need is NULL.
struct HopLaw {
    const void* weights;
    const uint64_t* sums;
    const uint32_t* order;
    const uint32_t* lengths;
    IdArray times;
    int32_t weights_are_double;
    int32_t replace;
    int32_t keep_short_rows;
    int32_t latest;
};

struct HopRow {
    int64_t start;
    // How many edges it offers, or 0 if the picks are its first edges as they are stored.
    int64_t choices;
};

struct HopParams {
    CsrArrays csr;
    HopLaw law;
    // Every bit is set to take all neighbours.
    uint64_t fanout;
    uint64_t random_key;
    // A key is a node's id, under a tag that its neighbours inherit.
    const int64_t* keys;
    IdSpan frontier;
    int32_t id_bits;
    // By tag, or else by position in the frontier.
    const int64_t* times;
    int32_t times_are_by_tag;
    // These have an entry for each node of the frontier.
    HopRow* rows;
    int64_t* counts;
    const int64_t* offsets;
    uint64_t* block_sums;
    // The offsets index these, of which the last two may be NULL.
    int64_t* neighbors;
    int64_t* sources;
    int64_t* edge_ids;
};

struct NegativeParams {
    // Its rows are sorted.
    CsrArrays csr;
    uint64_t column_count;
    uint64_t random_key;
    uint64_t trials;
    int32_t padding;
    int32_t exclude_self_loops;
    // NULL to draw the rows too.
    const int64_t* sources;
    int64_t per_source;
    int64_t count;
    int64_t* rows;
    int64_t* cols;
};

struct CheckChancesParams {
    const double* chances;
    int64_t count;
    unsigned long long* fault;
};

// One hop towards the chance that each node is in a sample. All but one array go by node.
struct ReachParams {
    CsrArrays csr;
    uint64_t fanout;
    int64_t node_count;
    const double* seeds;
    // The chance of having been reached, before the last hop and after it.
    double* earlier;
    double* reached;
    // By row, the chance that any one edge has been drawn.
    double* edge_chances;
    // The logarithm of the chance that no edge draws the node.
    double* missed;
};

struct SpreadParams {
    CsrArrays csr;
    CsrArrays sources;
    uint64_t fanout;
    const double* own;
    const double* source_chances;
    int64_t count;
    float* out;
};

struct FeaturePart {
    const uint8_t* data;
    int64_t first_row;
    int64_t stride_bytes;
};

struct LocateRowsParams {
    IdArray ids;
    int64_t count;
    IdArray id_map;
    uint64_t id_limit;
    uint64_t row_count;
    const uint8_t** addresses;
    unsigned long long* fault;
    // In the host's memory. It is set with the fault.
    int64_t* alarm;
    int32_t part_count;
    FeaturePart parts[FEATURE_MAX_PARTS];
};

struct CopyRowsParams {
    const uint8_t* const* addresses;
    int64_t row_count;
    int64_t row_words;
    void* out;
    const unsigned long long* fault;
};
