"""The figures of other people's papers, which the tables show beside ours."""

# Deep Hyperbolic Hierarchical Clustering.
IMAGES = {  # each set's name, and the best purity and NMI
    "mnist": ("MNIST", "0.72, 0.74"),
    "fashion-mnist": ("Fashion-MNIST", "0.52, 0.63"),
    "kmnist": ("KMNIST", "0.34, 0.42"),
}
REDUCTIONS = {  # Table 1: distortion and variance on each graph
    "HoroPCA++": ("0.20, 7.15", "0.12, 68.95", "0.14, 15.64", "0.18, 35.43"),
    "PGA": ("0.57, 2.49", "0.61, 16.28", "0.61, 4.76", "0.72, 6.98"),
    "BSA": ("0.51, 3.01", "0.61, 18.50", "0.56, 4.74", "0.68, 8.07"),
}
CLUSTERS = {  # Tables 2, 3 and 7 to 9, in the order of trainings.PAPER_SCORES; then the cost
    ("mnist", "poincare"): (72.4, 61.4, 71.1, 71.3, 55.1, 53.8, 71.7, 59.9, 56.4, 44.7, 115),
    ("mnist", "lorentz"): (74.3, 62.2, 71.7, 71.8, 56.2, 54.9, 72.2, 60.6, 57.5, 45.5, 160),
    ("fashion-mnist", "poincare"): (59.9, 41.6, 47.1, 46.4, 39.3, 36.3, 56.7, 49.8, 38.3, 32.5, 35),
    ("fashion-mnist", "lorentz"): (62.6, 42.6, 51.5, 50.1, 44.8, 39.1, 59.3, 53.7, 40.1, 36.8, 166),
    ("kmnist", "poincare"): (40.0, 24.6, 31.3, 31.5, 26.8, 20.8, 34.1, 31.3, 18.0, 17.4, 108),
    ("kmnist", "lorentz"): (41.5, 25.0, 34.0, 32.8, 28.0, 23.8, 34.7, 30.4, 17.7, 15.8, 176),
}
CURVATURES = {10: (64.6, 68.1), 2.5: (76.7, 78.0), 1: (76.9, 69.8), 0.1: (81.3, 79.7)}  # Table 5
PRECISIONS = {  # Table 6: the NMI
    ("poincare", "float32"): 74.2,
    ("poincare", "float64"): 79.0,
    ("lorentz", "float32"): 75.7,
    ("lorentz", "float64"): 77.8,
}

# Fully Hyperbolic Convolutional Neural Networks for Computer Vision.
CLASSIFIERS = {  # Table 1, on CIFAR-10
    "euclidean": "95.14",
    "hybrid-poincare": "95.04",
    "hybrid-lorentz": "94.98",
    "hecnn": "95.16",
    "hcnn": "95.14",
}
VARIANTS = [  # the table, the example's flags, and the accuracy on CIFAR-100
    ("All", "--model hcnn", "78.07"),
    ("9", "--norm none --lr 0.01", "42.24"),
    ("9", "--norm space", "77.48"),
    ("9", "--norm tangent", "NaN"),
    ("9", "--norm riemannian", "NaN"),
    ("9", "--norm lfc --lr 0.01", "1.00"),
    ("9", "--norm lorentz+lfc", "76.98"),
    ("10", "--activation none", "52.85"),
    ("10", "--activation tangent", "77.43"),
    ("11", "--residual tangent", "77.73"),
    ("11", "--residual transport", "NaN"),
    ("11", "--residual mobius", "NaN"),
    ("11", "--residual fc", "77.93"),
    ("12", "--init uniform", "77.52"),
    ("", "--model euclidean", ""),
    ("", "--model poincare-resnet", ""),
]

# The README of HGCN (Chami, Ying, Ré and Leskovec, 2019): the test AUC.
LINKS = {"airport": "97.4", "cora": "93.8", "disease": "87.1"}

# Poincaré maps (Klimovskaia et al., 2020): Q local and Q global.
MAPS = {
    "Olsson": "0.64, 0.93",
    "MyeloidProgenitors": "0.77, 0.93",
    "ToggleSwitch": "0.71, 0.91",
}

# The code of Ganea et al. (2018): the test F1 of cones in 5 dimensions.
CONES = "92.8"
