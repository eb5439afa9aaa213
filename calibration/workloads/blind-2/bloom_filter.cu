// The positions of a key's bits come from the two halves of one 64-bit hash (double hashing).
__device__ uint2 hash_pair(unsigned long long key) {
    key = (key ^ (key >> 33)) * 0xff51afd7ed558ccdull;
    key = (key ^ (key >> 33)) * 0xc4ceb9fe1a85ec53ull;
    key ^= key >> 33;
    return make_uint2((unsigned)key, (unsigned)(key >> 32) | 1);
}

extern "C" __global__ void clear_filter(unsigned* filter, int words) {
    int w = blockIdx.x * blockDim.x + threadIdx.x;
    if (w < words) filter[w] = 0;
}

extern "C" __global__ void insert_keys(unsigned* filter, const unsigned long long* keys, int count, unsigned bits,
                                       int hashes) {
    int k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k >= count) return;
    uint2 h = hash_pair(keys[k]);
    for (int j = 0; j < hashes; j++) {
        unsigned bit = (h.x + j * h.y) % bits;
        atomicOr(&filter[bit / 32], 1u << (bit % 32));
    }
}

extern "C" __global__ void test_keys(unsigned char* present, const unsigned* __restrict__ filter,
                                     const unsigned long long* keys, int count, unsigned bits, int hashes) {
    int k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k >= count) return;
    uint2 h = hash_pair(keys[k]);
    bool found = true;
    for (int j = 0; j < hashes && found; j++) {
        unsigned bit = (h.x + j * h.y) % bits;
        found = (filter[bit / 32] >> (bit % 32)) & 1;
    }
    present[k] = found;
}
