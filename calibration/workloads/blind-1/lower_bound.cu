// For each query, the position of the first key that is not smaller.
extern "C" __global__ void lower_bound(int* __restrict__ positions, const unsigned* __restrict__ keys,
                                       const unsigned* __restrict__ wanted, int n, int queries) {
    int q = blockIdx.x * blockDim.x + threadIdx.x;
    if (q >= queries) return;
    unsigned target = wanted[q];
    int low = 0, high = n;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (keys[middle] < target) low = middle + 1;
        else high = middle;
    }
    positions[q] = low;
}
