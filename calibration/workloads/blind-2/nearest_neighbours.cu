// One thread per query and shard. The shard passes through shared memory a tile at a time.
constexpr int TILE = 128;

extern "C" __global__ void nearest_neighbours(int* __restrict__ nearest, float* __restrict__ distances,
                                              const float4* __restrict__ cloud, const float4* __restrict__ probes,
                                              int points, int queries, int shard) {
    __shared__ float4 tile[TILE];
    int query = blockIdx.x * TILE + threadIdx.x;
    float4 probe = probes[min(query, queries - 1)];
    float best[K];
    int who[K];
#pragma unroll
    for (int k = 0; k < K; k++) best[k] = 3.4e38f, who[k] = -1;

    int begin = blockIdx.y * shard, end = min(begin + shard, points);
    for (int first = begin; first < end; first += TILE) {
        int count = min(TILE, end - first);
        if (threadIdx.x < count) tile[threadIdx.x] = cloud[first + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < count; j++) {
            float dx = tile[j].x - probe.x, dy = tile[j].y - probe.y, dz = tile[j].z - probe.z;
            float distance = dx * dx + dy * dy + dz * dz;
            if (distance >= best[K - 1]) continue;
            int index = first + j;
#pragma unroll
            for (int k = 0; k < K; k++) {
                if (distance < best[k]) {
                    float pushed = best[k];
                    int pushed_index = who[k];
                    best[k] = distance, who[k] = index;
                    distance = pushed, index = pushed_index;
                }
            }
        }
        __syncthreads();
    }
    if (query >= queries) return;
    int out = (blockIdx.y * queries + query) * K;
#pragma unroll
    for (int k = 0; k < K; k++) nearest[out + k] = who[k], distances[out + k] = best[k];
}
