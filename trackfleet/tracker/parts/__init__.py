"""The pieces that trackers are assembled from. Feature maps are float32 arrays of channels x rows x columns."""
