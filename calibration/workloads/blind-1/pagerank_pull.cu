// One iteration of PageRank over the incoming edges of each vertex, in compressed rows.
constexpr int GROUP = 8;

extern "C" __global__ void compute_shares(float* share, float* residual, const float* rank, const int* out_degree,
                                          int vertices) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v == 0) *residual = 0.0f;
    if (v < vertices) share[v] = rank[v] / out_degree[v];
}

extern "C" __global__ void pull_ranks(float* __restrict__ next_rank, const int* __restrict__ offsets,
                                      const int* __restrict__ sources, const float* __restrict__ share, int vertices,
                                      float damping) {
    int v = blockIdx.x * (blockDim.x / GROUP) + threadIdx.x / GROUP, member = threadIdx.x % GROUP;
    float sum = 0.0f;
    if (v < vertices) {
        for (int e = offsets[v] + member, end = offsets[v + 1]; e < end; e += GROUP) sum += share[sources[e]];
    }
    for (int step = GROUP / 2; step > 0; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step, GROUP);
    if (v < vertices && member == 0) next_rank[v] = (1.0f - damping) / vertices + damping * sum;
}

extern "C" __global__ void sum_change(float* residual, const float* next_rank, const float* rank, int vertices) {
    float change = 0.0f;
    for (int v = blockIdx.x * blockDim.x + threadIdx.x; v < vertices; v += gridDim.x * blockDim.x)
        change += fabsf(next_rank[v] - rank[v]);
    for (int step = 16; step > 0; step /= 2) change += __shfl_down_sync(0xffffffff, change, step);
    if (threadIdx.x % 32 == 0) atomicAdd(residual, change);
}
