// All-pairs shortest paths: each pair of vertices checks whether the way through the pivot is shorter.
extern "C" __global__ void floyd_warshall(float* next_distance, int* next_previous, const float* distance,
                                          const int* previous, int n, int pivot) {
    int to = blockIdx.x * blockDim.x + threadIdx.x, from = blockIdx.y * blockDim.y + threadIdx.y;
    if (from >= n || to >= n) return;
    int pair = from * n + to;
    float direct = distance[pair], detour = distance[from * n + pivot] + distance[pivot * n + to];
    if (detour < direct) {
        next_distance[pair] = detour;
        next_previous[pair] = previous[pivot * n + to];
    } else {
        next_distance[pair] = direct;
        next_previous[pair] = previous[pair];
    }
}
