// For each hash function (a * x + b) mod p, the smallest value over a document's shingles.
constexpr unsigned PRIME = 0x7fffffff;
constexpr int TILE = 256;

extern "C" __global__ void minhash(unsigned* __restrict__ signatures, const unsigned* __restrict__ shingles,
                                   const int* __restrict__ offsets, const uint2* __restrict__ coefficients) {
    __shared__ unsigned tile[TILE];
    uint2 mine = coefficients[threadIdx.x];
    unsigned smallest = PRIME;
    for (int first = offsets[blockIdx.x], end = offsets[blockIdx.x + 1]; first < end; first += TILE) {
        int count = min(TILE, end - first);
        for (int k = threadIdx.x; k < count; k += blockDim.x) tile[k] = shingles[first + k];
        __syncthreads();
        for (int k = 0; k < count; k++)
            smallest = min(smallest, (unsigned)(((unsigned long long)mine.x * tile[k] + mine.y) % PRIME));
        __syncthreads();
    }
    signatures[(size_t)blockIdx.x * blockDim.x + threadIdx.x] = smallest;
}
