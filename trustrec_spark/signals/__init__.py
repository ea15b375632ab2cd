"""What a list's score is made of besides the factors. Tuning and recommending both use these."""
