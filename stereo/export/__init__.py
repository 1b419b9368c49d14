"""The learned method as one ONNX file of standard operators. Start at `tracing.py`.

The model's own `forward` is traced, through the plain form of each stage.
Only SGM is written by hand.
"""
