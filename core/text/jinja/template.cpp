#include "core/text/jinja/template.hpp"

#include "core/text/jinja/interpreter.hpp"
#include "core/text/jinja/parser.hpp"

namespace tenon::jinja {

struct Template::Program {
  Block statements;
};

Template::Template(std::string_view source)
    : program_(std::make_shared<Program>(Program{parse(source)})) {}

PromptText Template::render(Sandbox& sandbox, const Value& variables) const {
  return Interpreter(sandbox, variables).run(program_->statements).to_prompt();
}

}  // namespace tenon::jinja
