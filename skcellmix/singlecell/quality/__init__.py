"""Tell sound cells from empty droplets and dying cells."""
