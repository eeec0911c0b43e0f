// An application with a camera, a tracker and a downlink, whose detector an agent can check.
//
//   g++ -std=c++17 -O2 -pthread example.cpp your_detector.cpp -o example
//   ffmpeg -i flight.mp4 -s 640x640 -f rawvideo -pix_fmt bgr24 - | ./example MODEL 640 640 SOCKET
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "detector.hpp"
#include "tripmark_hook.hpp"

namespace {

constexpr float kThreshold = 0.25f;
constexpr float kReachPixels = 20;

struct Track {
    int id;
    Object object;
};

// Stands for yours: an object keeps the number of one that was near it in the last frame.
class Tracker {
  public:
    const std::vector<Track>& update(const std::vector<Object>& objects) {
        std::vector<Track> next;
        for (const Object& object : objects) {
            const auto near = std::find_if(tracks_.begin(), tracks_.end(), [&](const Track& track) {
                const Object& last = track.object;
                return std::hypot(last.left - object.left, last.top - object.top) < kReachPixels;
            });
            next.push_back({near == tracks_.end() ? ++count_ : near->id, object});
            if (near != tracks_.end()) tracks_.erase(near);
        }
        return tracks_ = next;
    }

  private:
    std::vector<Track> tracks_;
    int count_ = 0;
};

void downlink(const std::vector<Track>& tracks) {
    for (const auto& [id, object] : tracks)
        std::printf("#%d class %d at %.0f,%.0f; ", id, object.class_id, object.left, object.top);
    std::puts("");
    std::fflush(stdout);
}

// A check takes the camera's way through the detector, and stops short of the tracker.
tripmark::Answer check(const Detector& detector, tripmark::Frame& frame) {
    for (size_t i = 0; i < frame.rgb.size(); i += 3) std::swap(frame.rgb[i], frame.rgb[i + 2]);
    std::vector<tripmark::Detection> found;
    for (const Object& o : detector.detect(frame.rgb.data(), frame.width, frame.height))
        found.push_back({o.left, o.top, o.right, o.bottom, o.class_id, o.score});
    return tripmark::detections(found);
}

}  // namespace

int main(int count, char** arguments) try {
    if (count != 5 && count != 6)
        throw std::invalid_argument("usage: example MODEL WIDTH HEIGHT SOCKET [AGENT_USER]");
    const Detector detector = load_detector(arguments[1], kThreshold);
    const uint32_t width = std::stoul(arguments[2]), height = std::stoul(arguments[3]);
    tripmark::Hook hook{arguments[4], {kThreshold, detector.runtime, count == 6 ? arguments[5] : ""}};

    Tracker tracker;
    std::vector<uint8_t> image(size_t{width} * height * 3);
    while (std::fread(image.data(), image.size(), 1, stdin) == 1) {
        downlink(tracker.update(detector.detect(image.data(), width, height)));
        hook.poll([&](tripmark::Frame& frame) { return check(detector, frame); });
    }
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
}
