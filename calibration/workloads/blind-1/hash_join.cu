// An open-addressing table of (key, row) pairs with unique keys. It is never more than 80% full.
constexpr unsigned EMPTY = 0xffffffff;

__device__ unsigned mix(unsigned key) {
    key = (key ^ (key >> 16)) * 0x85ebca6b;
    key = (key ^ (key >> 13)) * 0xc2b2ae35;
    return key ^ (key >> 16);
}

extern "C" __global__ void clear_table(uint2* table, int slots) {
    int slot = blockIdx.x * blockDim.x + threadIdx.x;
    if (slot < slots) table[slot] = make_uint2(EMPTY, 0);
}

extern "C" __global__ void insert_rows(uint2* table, const unsigned* keys, int rows, unsigned mask) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    unsigned key = keys[row], slot = mix(key) & mask;
    while (true) {
        unsigned before = atomicCAS(&table[slot].x, EMPTY, key);
        if (before == EMPTY || before == key) break;
        slot = (slot + 1) & mask;
    }
    table[slot].y = row;
}

extern "C" __global__ void probe_rows(int* __restrict__ partners, const uint2* __restrict__ table,
                                      const unsigned* __restrict__ keys, int probes, unsigned mask) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= probes) return;
    unsigned key = keys[row], slot = mix(key) & mask;
    uint2 entry = table[slot];
    while (entry.x != key && entry.x != EMPTY) {
        slot = (slot + 1) & mask;
        entry = table[slot];
    }
    partners[row] = entry.x == key ? (int)entry.y : -1;
}
