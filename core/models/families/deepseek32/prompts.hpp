// DeepSeek publishes the prompt formats of V3.2 and V4 as Python, and gives them no chat template.
#pragma once

#include <string>

namespace tenon {

std::string deepseek32_chat_template();
std::string deepseek4_chat_template();

}  // namespace tenon
