"""NumPy structured arrays to rows and back, by way of the codec's Arrow calls."""

from rowcodec.numpy_bridge.decoding import decode_numpy
from rowcodec.numpy_bridge.encoding import encode_numpy

__all__ = ["decode_numpy", "encode_numpy"]
