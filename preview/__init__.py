"""What a draft would change and cost: the replay, its forms of output, and saved previews."""
