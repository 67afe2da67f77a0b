"""What people do with the store: read the trail, review held calls, open originals."""
