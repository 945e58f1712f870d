"""The pixel classifiers of Sitnik et al. 2021: segmentation networks, a linear SVM and kNN."""
