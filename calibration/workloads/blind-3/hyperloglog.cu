// Estimates the number of distinct values: each bucket keeps the longest run of leading zeros among its hashes.
__device__ unsigned long long rotate(unsigned long long x, int bits) { return (x << bits) | (x >> (64 - bits)); }

// XXH64 of eight bytes, with a seed of zero.
__device__ unsigned long long xxhash(unsigned long long value) {
    const unsigned long long p1 = 0x9e3779b185ebca87, p2 = 0xc2b2ae3d27d4eb4f, p3 = 0x165667b19e3779f9;
    const unsigned long long p4 = 0x85ebca77c2b2ae63, p5 = 0x27d4eb2f165667c5;
    unsigned long long h = rotate((p5 + 8) ^ (rotate(value * p2, 31) * p1), 27) * p1 + p4;
    h = (h ^ (h >> 33)) * p2;
    h = (h ^ (h >> 29)) * p3;
    return h ^ (h >> 32);
}

__device__ void observe(unsigned* buckets, unsigned long long value, int precision) {
    unsigned long long h = xxhash(value);
    atomicMax(&buckets[h >> (64 - precision)], min(__clzll(h << precision), 64 - precision) + 1);
}

extern "C" __global__ void hyperloglog(unsigned* sketch, const ulonglong2* __restrict__ column, int pairs,
                                       int precision) {
    extern __shared__ unsigned buckets[];
    int count = 1 << precision;
    for (int b = threadIdx.x; b < count; b += blockDim.x) buckets[b] = 0;
    __syncthreads();
    for (int k = blockIdx.x * blockDim.x + threadIdx.x; k < pairs; k += gridDim.x * blockDim.x) {
        ulonglong2 values = column[k];
        observe(buckets, values.x, precision);
        observe(buckets, values.y, precision);
    }
    __syncthreads();
    for (int b = threadIdx.x; b < count; b += blockDim.x) {
        if (buckets[b]) atomicMax(&sketch[b], buckets[b]);
    }
}
