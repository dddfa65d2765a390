"""Words and regions in one space (Karpathy and Fei-Fei 2015): finding things, describing regions, ranking photos."""
