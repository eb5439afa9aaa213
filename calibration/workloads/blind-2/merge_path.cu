// The merge step of a merge sort. Every block produces one tile of the output, and every thread ITEMS of its keys.
constexpr int TILE = THREADS * ITEMS;

// How many of the first `diagonal` merged keys come from a.
__device__ int split_at(const int* a, int na, const int* b, int nb, int diagonal) {
    int low = max(0, diagonal - nb), high = min(diagonal, na);
    while (low < high) {
        int middle = (low + high) / 2;
        if (a[middle] <= b[diagonal - 1 - middle]) low = middle + 1;
        else high = middle;
    }
    return low;
}

extern "C" __global__ void find_splits(int* splits, const int* a, const int* b, int na, int nb, int tiles) {
    int tile = blockIdx.x * blockDim.x + threadIdx.x;
    if (tile <= tiles) splits[tile] = split_at(a, na, b, nb, min(tile * TILE, na + nb));
}

extern "C" __global__ void merge_tiles(int* __restrict__ merged, const int* __restrict__ a, const int* __restrict__ b,
                                       const int* __restrict__ splits, int na, int nb) {
    __shared__ int in[TILE], out[TILE];
    int first = blockIdx.x * TILE, count = min(TILE, na + nb - first);
    int a_first = splits[blockIdx.x], from_a = splits[blockIdx.x + 1] - a_first, b_first = first - a_first;
    for (int k = threadIdx.x; k < count; k += THREADS) in[k] = k < from_a ? a[a_first + k] : b[b_first + k - from_a];
    __syncthreads();

    int begin = min((int)threadIdx.x * ITEMS, count), end = min(begin + ITEMS, count);
    int p = split_at(in, from_a, in + from_a, count - from_a, begin), q = from_a + begin - p;
    for (int k = begin; k < end; k++) {
        bool take_a = q >= count || (p < from_a && in[p] <= in[q]);
        out[k] = take_a ? in[p++] : in[q++];
    }
    __syncthreads();
    for (int k = threadIdx.x; k < count; k += THREADS) merged[first + k] = out[k];
}
