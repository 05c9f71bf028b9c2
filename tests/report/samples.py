PHRASE = "one of the variables needed for gradient computation has been modified by an inplace operation"
HINT = (
    "Hint: enable anomaly detection to find the operation that failed to compute its gradient, "
    "with torch.autograd.set_detect_anomaly(True)."
)
ANOMALY_HINT = (
    "Hint: the backtrace further above shows the operation that failed to compute its gradient. "
    "The variable in question was changed in there or anywhere later. Good luck!"
)


def error_line(node="ReluBackward0", shape="8, 64", hint=HINT):
    return (
        f"RuntimeError: {PHRASE}: [torch.cuda.FloatTensor [{shape}]], which is output 0 of {node}, "
        f"is at version 1; expected version 0 instead. {hint}"
    )


ERROR = error_line()
FRAMES = """Traceback (most recent call last):
  File "/p/train.py", line 30, in <module>
    main()
  File "/p/train.py", line 21, in main
    loss.backward()
  File "/env/site-packages/torch/autograd/__init__.py", line 173, in backward
    Variable._execution_engine.run_backward(
"""
LOG = FRAMES + ERROR + "\n"


def places(frames):
    return [(frame.path, frame.line, frame.function) for frame in frames]
