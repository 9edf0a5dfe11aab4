"""Window sampling and the Mamba core. `reference.py` is the specification; `backends.py` picks who runs it.

Dimension names, here and in `network/`:

    batch, H, W   feature maps, channels last
    C             channels of a map, or of a Mamba's tokens
    s             side of a window and of a patch
    h, w          H / s and W / s; each patch is the centre of one string along each axis
    axis          0 for the paper's x-strings, which run down the rows, 1 for its y-strings;
                  `string` in the patterns of einops, which reserves the word
    L             windows in a string
    T             tokens in a sequence
    D, N, R, K    a Mamba's inner width, states, step-size rank and convolution width
"""
