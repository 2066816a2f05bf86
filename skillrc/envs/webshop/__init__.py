"""WebShop (Yao et al., 2022), embedded or on its official server."""
