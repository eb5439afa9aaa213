// A root is always hooked under a smaller vertex, so a parent is never larger than its child and no cycle can form.
extern "C" __global__ void make_sets(int* parent, int vertices) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v < vertices) parent[v] = v;
}

// Finds the root, and shortens the path on the way.
__device__ int find_root(volatile int* parent, int v) {
    int up = parent[v];
    while (up != v) {
        int above = parent[up];
        if (above != up) parent[v] = above;
        v = up;
        up = above;
    }
    return v;
}

extern "C" __global__ void unite_edges(int* parent, const int2* ends, int edges) {
    int e = blockIdx.x * blockDim.x + threadIdx.x;
    if (e >= edges) return;
    int2 edge = ends[e];
    int a = find_root(parent, edge.x), b = find_root(parent, edge.y);
    while (a != b) {
        int high = max(a, b), low = min(a, b);
        int seen = atomicCAS(&parent[high], high, low);
        if (seen == high) break;
        a = find_root(parent, seen);
        b = low;
    }
}

extern "C" __global__ void label_vertices(int* __restrict__ labels, const int* __restrict__ parent, int vertices) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v >= vertices) return;
    int root = v;
    while (parent[root] != root) root = parent[root];
    labels[v] = root;
}
