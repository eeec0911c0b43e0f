// deploy/cpp/detector.hpp for the network of `models.detector("yolov8")`. The model file holds its weights as
// float32, one layer after another. Signals stand in for what can go wrong in a running application.
#include "detector.hpp"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <fstream>
#include <memory>

namespace {

volatile std::sig_atomic_t fault = 0;
constexpr int kFlipWeight = SIGUSR1, kSwapChannels = SIGUSR2, kWrongScale = SIGALRM, kMend = SIGHUP;

struct Map {
    int channels, height, width;
    std::vector<double> values = std::vector<double>(channels * height * width);
    double& at(int c, int y, int x) { return values[(c * height + y) * width + x]; }
};

// 3 × 3 with a stride of 2 and SiLU, or 1 × 1 with a sigmoid.
Map convolve(Map& in, int channels, int side, const float*& weights) {
    const int stride = side == 3 ? 2 : 1;
    Map out{channels, in.height / stride, in.width / stride};
    const float* biases = weights + channels * in.channels * side * side;
    for (int o = 0; o < channels; ++o)
        for (int i = 0; i < in.channels; ++i)
            for (int k = 0; k < side * side; ++k, ++weights) {
                const int dy = k / side - side / 2, dx = k % side - side / 2;
                for (int y = dy < 0; y < out.height; ++y)
                    for (int x = dx < 0; x < out.width; ++x)
                        out.at(o, y, x) += *weights * in.at(i, y * stride + dy, x * stride + dx);
            }
    for (size_t n = 0; n < out.values.size(); ++n) {
        const double sum = out.values[n] + biases[n / (out.height * out.width)];
        out.values[n] = (side == 3 ? sum : 1) / (1 + std::exp(-sum));
    }
    weights += channels;
    return out;
}

void collect(Map head, int stride, float threshold, std::vector<Object>& found) {
    for (int y = 0; y < head.height; ++y)
        for (int x = 0; x < head.width; ++x) {
            int best = 4;
            for (int c = 5; c < head.channels; ++c) best = head.at(c, y, x) > head.at(best, y, x) ? c : best;
            const float cx = (head.at(0, y, x) + x) * stride, cy = (head.at(1, y, x) + y) * stride;
            const float w = (head.at(2, y, x) + 1) * stride / 2, h = (head.at(3, y, x) + 1) * stride / 2;
            const float score = head.at(best, y, x);
            if (score > threshold) found.push_back({cx - w, cy - h, cx + w, cy + h, best - 4, score});
        }
}

}  // namespace

Detector load_detector(const std::string& model, float threshold) {
    auto stored = std::make_shared<std::vector<float>>();
    std::ifstream file{model, std::ios::binary};
    for (float value; file.read(reinterpret_cast<char*>(&value), sizeof value);) stored->push_back(value);
    for (int number : {kFlipWeight, kSwapChannels, kWrongScale, kMend})
        std::signal(number, [](int received) { fault = received; });

    const float first = stored->at(0);
    auto detect = [=](const uint8_t* bgr, uint32_t width, uint32_t height) {
        stored->at(0) = fault == kFlipWeight ? -first : first;
        Map map{3, int(height), int(width)};
        for (size_t n = 0; n < map.values.size(); ++n)
            map.at(fault == kSwapChannels ? n % 3 : 2 - n % 3, n / 3 / width, n / 3 % width) =
                bgr[n] / (fault == kWrongScale ? 256.f : 255.f);
        const float* weights = stored->data();
        for (int channels : {16, 32, 48}) map = convolve(map, channels, 3, weights);
        Map coarse = convolve(map, 48, 3, weights);
        std::vector<Object> found;
        collect(convolve(map, 7, 1, weights), 8, threshold, found);
        collect(convolve(coarse, 7, 1, weights), 16, threshold, found);
        return found;
    };
    return {detect, "plain loops"};
}
