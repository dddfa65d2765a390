"""`edgecap bench`. Timing needs only what a wearable has; scores and the chart import the rest late."""
