"""An Ultralytics application with a camera, a tracker and a downlink, whose detector an agent can check.

python ultralytics_example.py ships.pt flight.mp4 /run/ships/tripmark.sock
"""

import argparse
import itertools
import json
import math

import cv2
import ultralytics

from tripmark.hook import Detections, Hook

THRESHOLD = 0.25
REACH_PIXELS = 20


class Tracker:
    """Stands for yours: an object keeps the number of one that was near it in the last frame."""

    def __init__(self):
        self._numbers = itertools.count(1)
        self._places = {}

    def update(self, boxes):
        last, self._places = self._places, {}
        for place in boxes.xywh[:, :2].round().tolist():
            near = (number for number in last if math.dist(last[number], place) < REACH_PIXELS)
            number = next(near, None) or next(self._numbers)
            last.pop(number, None)
            self._places[number] = place
        return self._places


def downlink(tracks):
    print(json.dumps(tracks), flush=True)


def fly(model, images, socket, agent_user=None):
    """Track objects through `images`, which are BGR, and answer checks in between."""

    # Not `model.track`, `save` or `show`: they would track, store or show the secret frames too.
    def detect(image):
        return model.predict(image, conf=THRESHOLD, verbose=False)[0].boxes

    # A check takes the camera's way through the detector, and stops short of the tracker.
    def check(frame):
        boxes = detect(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        return Detections(boxes=boxes.xyxy, classes=boxes.cls, scores=boxes.conf)

    tracker = Tracker()
    runtime = f"ultralytics {ultralytics.__version__}"
    with Hook(socket, check, threshold=THRESHOLD, runtime=runtime, user=agent_user) as hook:
        for image in images:
            downlink(tracker.update(detect(image)))
            hook.poll()


def camera(source):
    video = cv2.VideoCapture(int(source) if source.isdecimal() else source)
    if not video.isOpened():
        raise SystemExit(f"cannot open the video {source}")
    while (image := video.read()[1]) is not None:
        yield image


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a .pt, .onnx or .engine file")
    parser.add_argument("source", help="a video file, a stream's URL, or a camera's number")
    parser.add_argument("socket", help="where the agent finds this application")
    parser.add_argument("--agent-user", help="the agent's user, if it is not this one or root")
    options = parser.parse_args(arguments)
    model = ultralytics.YOLO(options.model, task="detect")
    fly(model, camera(options.source), options.socket, options.agent_user)


if __name__ == "__main__":
    main()
