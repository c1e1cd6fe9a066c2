# For `p4loom optical step`. The sizes are those of BERT-large's 391 parameter tensors (24 layers,
# hidden size 1,024, feed-forward 4,096, 30,522 words), at 4 bytes a gradient.
description: BERT-large, data parallel, one all-reduce for each gradient tensor
# An assumption: 8 sequences of 512 tokens a GPU, 6 operations a parameter and token, 150 TFLOP/s.
compute_us: 55000
all_reduces:
  - 125018112                     # word embeddings
  - 2097152                       # position embeddings
  - 8192                          # segment embeddings
  - {bytes: 4194304, count: 97}   # query, key, value and output of each layer; the pooler
  - {bytes: 16777216, count: 48}  # feed-forward weights
  - {bytes: 16384, count: 24}     # feed-forward biases
  - {bytes: 4096, count: 219}     # other biases, and layer norms
