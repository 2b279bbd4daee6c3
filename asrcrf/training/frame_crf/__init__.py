"""Training the frame CRF on detectors, from frame labels or from transcripts alone."""
