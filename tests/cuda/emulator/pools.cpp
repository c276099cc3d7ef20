// Stream-ordered pools. They keep what is freed until they are trimmed.
#include <algorithm>

#include "memory.hpp"

using namespace emulator;

namespace {

CUmemPoolHandle_st& resolve(CUmemoryPool pool) {
    require(pool && !pool->is_destroyed);
    return *pool;
}

void trim(CUmemPoolHandle_st& pool, size_t keep) {
    const size_t kept = std::clamp(keep, pool.used, pool.reserved);
    context_of(pool.device).memory_taken -= pool.reserved - kept;
    pool.reserved = kept;
}

}  // namespace

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
    return call([&] {
        require(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
        require(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
        *pool = new CUmemPoolHandle_st{context_of(properties->location.id).device};
    });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    return call([&] {
        resolve(pool).is_destroyed = true;
        trim(*pool, 0);
    });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void*) {
    return call([&] {
        resolve(pool);
        require(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
    });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
    return call([&] {
        require(attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
        *static_cast<cuuint64_t*>(value) = resolve(pool).reserved;
    });
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* grants, size_t count) {
    return call([&] {
        for (const CUmemAccessDesc& grant : std::span(grants, count)) {
            require(grant.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
            require(settings().has_peer_access, CUDA_ERROR_INVALID_DEVICE);
            resolve(pool).peers |= 1u << context_of(grant.location.id).device;
        }
    });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
    return call([&] { trim(resolve(pool), keep); });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* pointer, size_t size, CUmemoryPool handle,
                                 CUstream stream) {
    return call([&] {
        CUmemPoolHandle_st& pool = resolve(handle);
        require(size > 0);
        const size_t growth = size - std::min(size, pool.reserved - pool.used);
        take_memory(pool.device, growth);
        pool.reserved += growth;
        pool.used += size;
        Block& block = add_device_block(size, Kind::pooled, pool.device);
        block.pool = &pool;
        block.is_usable = false;
        *pointer = block.range.start;
        enqueue(stream, [start = block.range.start] {
            Block* allocated = find_block(start);
            return allocated && (allocated->is_usable = true);
        });
    });
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
    return call([&] {
        Block& block = block_at(pointer, Kind::pooled);
        block.is_freed = true;
        block.pool->used -= block.range.size;
        if (block.pool->is_destroyed) trim(*block.pool, 0);
        enqueue(stream, [&block] {
            remove_block(block);
            return true;
        });
    });
}
