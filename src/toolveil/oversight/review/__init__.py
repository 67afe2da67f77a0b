"""The reviewer's side of the review queue."""
