"""What every verb is made of: the workspace, selecting, protecting, ordering and removing."""
