"""What any classifier shares: its wrapper, layer interception, twins and the K-FAC edit."""
