"""RichCLD (Song, Wu, Foster and Krishnamurthy, 2024) in JAX.

Import from the subpackages. Nothing is loaded here, so that the command starts quickly.
"""
