// A tree is a heap with its root at 1. A node with a negative feature is a leaf, and its value is a score;
// elsewhere the value is a threshold.
extern "C" __global__ void boosted_trees(float* __restrict__ probability, const float* __restrict__ inputs,
                                         const short* __restrict__ split_feature, const float* __restrict__ node_value,
                                         int samples, int features, int trees, int nodes) {
    int sample = blockIdx.x * blockDim.x + threadIdx.x;
    if (sample >= samples) return;
    const float* row = inputs + (size_t)sample * features;
    float margin = -0.5f * trees;
    for (int tree = 0; tree < trees; tree++) {
        int base = tree * nodes, node = 1;
        for (int feature = split_feature[base + node]; feature >= 0; feature = split_feature[base + node])
            node = 2 * node + (row[feature] >= node_value[base + node]);
        margin += node_value[base + node];
    }
    probability[sample] = 1.0f / (1.0f + expf(-margin));
}
