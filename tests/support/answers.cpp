// Gives each kind of answer in turn through the C++ hook, until its standard input closes: SOCKET.
#include <iostream>

#include "tripmark_hook.hpp"

int main(int, char** arguments) {
    tripmark::Hook hook{arguments[1]};
    std::cout << "listening" << std::endl;
    int turn = 0;
    for (pollfd input{0, POLLIN, 0}; ::poll(&input, 1, 2) == 0;)
        hook.poll([&](tripmark::Frame& frame) {
            const double width = frame.width, height = frame.height;
            switch (turn++) {
                case 0: return tripmark::outputs({{{1, 7, 400}, std::vector<double>(2800, 0.125)}});
                case 1: return tripmark::labels({{1, 2, width, height, frame.rgb.back()}});
                case 2: return tripmark::detections({});
                default: hook.set_busy(true); throw std::runtime_error("the GPU is gone");
            }
        });
}
