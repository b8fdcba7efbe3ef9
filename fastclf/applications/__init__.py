"""The models whose input is not a table: the bag of words, the sequence tagger and the object detector."""
