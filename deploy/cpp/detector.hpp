// What example.cpp needs of your detector. Implement it with TensorRT, or whatever you fly.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

struct Object {
    float left, top, right, bottom;
    int class_id;
    float score;
};

struct Detector {
    // Pre-processing, inference and NMS, on rows of blue, green and red bytes.
    std::function<std::vector<Object>(const uint8_t* bgr, uint32_t width, uint32_t height)> detect;
    std::string runtime;
};

Detector load_detector(const std::string& model, float threshold);
