"""The workstation side of edgecap: data, models, training and evaluation."""
