// One pass of a least-significant-digit radix sort. A block owns a tile of BLOCK * items keys.
constexpr int BLOCK = 256, WARPS = BLOCK / 32;

// The sum of the values of all earlier threads of the block.
__device__ int exclusive_sum(int value, int& total) {
    __shared__ int warp_sums[WARPS];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, sum = value;
    for (int step = 1; step < 32; step *= 2) {
        int below = __shfl_up_sync(0xffffffff, sum, step);
        if (lane >= step) sum += below;
    }
    if (lane == 31) warp_sums[warp] = sum;
    __syncthreads();
    total = 0;
    for (int w = 0; w < WARPS; w++) {
        if (w < warp) sum += warp_sums[w];
        total += warp_sums[w];
    }
    __syncthreads();
    return sum - value;
}

extern "C" __global__ void count_digits(int* counts, const unsigned* keys, int n, int items, int shift, int radix) {
    __shared__ int seen[BLOCK];
    seen[threadIdx.x] = 0;
    __syncthreads();
    for (int k = 0; k < items; k++) {
        int at = (blockIdx.x * items + k) * BLOCK + threadIdx.x;
        if (at < n) atomicAdd(&seen[(keys[at] >> shift) & (radix - 1)], 1);
    }
    __syncthreads();
    if (threadIdx.x < radix) counts[threadIdx.x * gridDim.x + blockIdx.x] = seen[threadIdx.x];
}

// One block per digit scans that digit's counts over all tiles.
extern "C" __global__ void scan_counts(int* offsets, int* totals, const int* counts, int tiles) {
    int row = blockIdx.x * tiles, carry = 0;
    for (int first = 0; first < tiles; first += BLOCK) {
        int tile = first + threadIdx.x, total;
        int before = exclusive_sum(tile < tiles ? counts[row + tile] : 0, total);
        if (tile < tiles) offsets[row + tile] = carry + before;
        carry += total;
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = carry;
}

extern "C" __global__ void scatter_keys(unsigned* sorted, const unsigned* keys, const int* offsets, const int* totals,
                                        int n, int items, int shift, int radix) {
    __shared__ int slots[WARPS][BLOCK];
    int tid = threadIdx.x, lane = tid % 32, warp = tid / 32, total;
    // Thread d keeps the next free position for digit d.
    int next = exclusive_sum(tid < radix ? totals[tid] : 0, total);
    if (tid < radix) next += offsets[tid * gridDim.x + blockIdx.x];

    for (int k = 0; k < items; k++) {
        for (int w = 0; w < WARPS; w++) slots[w][tid] = 0;
        __syncthreads();
        int at = (blockIdx.x * items + k) * BLOCK + tid;
        unsigned key = at < n ? keys[at] : 0;
        int digit = at < n ? (key >> shift) & (radix - 1) : radix;
        unsigned peers = __match_any_sync(0xffffffff, digit);
        int rank = __popc(peers & ((1u << lane) - 1));
        if (at < n && rank == 0) slots[warp][digit] = __popc(peers);
        __syncthreads();
        if (tid < radix) {
            for (int w = 0; w < WARPS; w++) {
                int count = slots[w][tid];
                slots[w][tid] = next;
                next += count;
            }
        }
        __syncthreads();
        if (at < n) sorted[slots[warp][digit] + rank] = key;
        __syncthreads();
    }
}
