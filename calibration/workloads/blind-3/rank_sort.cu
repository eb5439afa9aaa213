// The keys of a list pass through shared memory a tile at a time. Equal keys keep their order.
constexpr int TILE = 128;

extern "C" __global__ void rank_sort(unsigned long long* __restrict__ sorted,
                                     const unsigned long long* __restrict__ keys, int length) {
    __shared__ unsigned long long tile[TILE];
    int base = blockIdx.x * length, mine = blockIdx.y * TILE + threadIdx.x, rank = 0;
    unsigned long long key = mine < length ? keys[base + mine] : 0;
    for (int first = 0; first < length; first += TILE) {
        int count = min(TILE, length - first);
        if (threadIdx.x < count) tile[threadIdx.x] = keys[base + first + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < count; j++) rank += tile[j] < key || (tile[j] == key && first + j < mine);
        __syncthreads();
    }
    if (mine < length) sorted[base + rank] = key;
}
