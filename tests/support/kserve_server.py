"""The real KServe server, on loopback. It runs in an environment of its own: PORT, then NAME=MODEL pairs."""

import sys

import kserve
import onnxruntime
import uvicorn


class OnnxModel(kserve.Model):
    """Takes its inputs by position and does not describe them, as KServe's models do by default."""

    def __init__(self, name, path):
        super().__init__(name)
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self.ready = True

    def predict(self, request, headers=None):
        pairs = zip(self.session.get_inputs(), request.inputs, strict=True)
        arrays = self.session.run(None, {node.name: tensor.as_numpy() for node, tensor in pairs})
        outputs = [
            kserve.InferOutput(node.name, list(array.shape), "FP32", array)
            for node, array in zip(self.session.get_outputs(), arrays, strict=True)
        ]
        return kserve.InferResponse("1", self.name, outputs, use_binary_outputs=request.use_binary_outputs)


class DescribedModel(OnnxModel):
    async def get_input_types(self):
        nodes = self.session.get_inputs()
        return [{"name": node.name, "datatype": "FP32", "shape": node.shape} for node in nodes]


class OnLoopback(uvicorn.Config):
    """KServe has no option for the address, and would listen on all of them."""

    def __init__(self, app, **options):
        super().__init__(app, **{**options, "host": "127.0.0.1"})


if __name__ == "__main__":
    uvicorn.Config = OnLoopback
    served = [argument.split("=", 1) for argument in sys.argv[2:]]
    models = [(OnnxModel if name == "plain" else DescribedModel)(name, path) for name, path in served]
    kserve.ModelServer(http_port=int(sys.argv[1]), enable_grpc=False).start(models)
