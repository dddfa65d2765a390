"""The captioner of Tang et al. 2023 (doi 10.19734/j.issn.1001-3695.2022.09.0490) and its checkpoint."""
