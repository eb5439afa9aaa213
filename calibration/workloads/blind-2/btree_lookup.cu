// The inner levels are complete and stored root first. A fence is a lower bound of the keys below a child.
// A warp takes 32 queries and resolves them one after another, so that each node is one coalesced load.
extern "C" __global__ void btree_lookup(int* __restrict__ results, const unsigned* __restrict__ fences,
                                        const unsigned* __restrict__ keys, const int* __restrict__ values,
                                        const unsigned* __restrict__ wanted, int queries, int levels) {
    int query = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
    unsigned mine = query < queries ? wanted[query] : 0;
    int position = -1;
    for (unsigned waiting = __ballot_sync(0xffffffff, query < queries); waiting; waiting &= waiting - 1) {
        int owner = __ffs(waiting) - 1;
        unsigned target = __shfl_sync(0xffffffff, mine, owner);
        int node = 0, level_start = 0, level_size = 32;
        for (int level = 0; level < levels; level++) {
            unsigned passed = __ballot_sync(0xffffffff, fences[level_start + 32 * node + lane] <= target);
            node = 32 * node + __popc(passed) - 1;
            level_start += level_size;
            level_size *= 32;
        }
        unsigned equal = __ballot_sync(0xffffffff, keys[32 * node + lane] == target);
        if (lane == owner && equal) position = 32 * node + __ffs(equal) - 1;
    }
    if (query < queries) results[query] = position < 0 ? -1 : values[position];
}
