"""What every scan shares: findings, the detector contract, the verdict, accepted findings and stored results."""
