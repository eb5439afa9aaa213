// Single-source shortest paths: every edge whose tail has been reached tries to shorten the way to its head.
constexpr int UNREACHED = 0x7fffffff;

extern "C" __global__ void start_round(int* next_distance, int* changed, const int* distance, int vertices) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v == 0) *changed = 0;
    if (v < vertices) next_distance[v] = distance[v];
}

extern "C" __global__ void relax_edges(int* next_distance, int* changed, const int* distance, const int* tails,
                                       const int* heads, const int* weights, int edges) {
    int e = blockIdx.x * blockDim.x + threadIdx.x;
    if (e >= edges) return;
    int so_far = distance[tails[e]];
    if (so_far == UNREACHED) return;
    int head = heads[e], candidate = so_far + weights[e];
    if (candidate < distance[head]) {
        atomicMin(&next_distance[head], candidate);
        *changed = 1;
    }
}
