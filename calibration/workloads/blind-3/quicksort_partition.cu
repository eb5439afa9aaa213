// Keys below the pivot fill the output from the front, and the others from the back.
extern "C" __global__ void reset_cursors(int* cursors, int n) {
    cursors[0] = 0;
    cursors[1] = n - 1;
}

extern "C" __global__ void partition_pairs(float* out_keys, unsigned* out_values, int* cursors, const float* keys,
                                           const unsigned* values, int n, float pivot) {
    int lane = threadIdx.x % 32;
    unsigned earlier = (1u << lane) - 1;
    for (int first = blockIdx.x * blockDim.x; first < n; first += gridDim.x * blockDim.x) {
        int at = first + threadIdx.x;
        bool valid = at < n;
        float key = valid ? keys[at] : 0.0f;
        unsigned small = __ballot_sync(0xffffffff, valid && key < pivot);
        unsigned large = __ballot_sync(0xffffffff, valid && key >= pivot);
        int front = 0, back = 0;
        if (lane == 0) {
            if (small) front = atomicAdd(&cursors[0], __popc(small));
            if (large) back = atomicSub(&cursors[1], __popc(large));
        }
        front = __shfl_sync(0xffffffff, front, 0);
        back = __shfl_sync(0xffffffff, back, 0);
        if (valid) {
            int to = key < pivot ? front + __popc(small & earlier) : back - __popc(large & earlier);
            out_keys[to] = key;
            out_values[to] = values[at];
        }
    }
}
