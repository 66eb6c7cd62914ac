# The page is compiled in, as a list of bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/index.html)
file(READ page/index.html page HEX)
string(REGEX REPLACE "(..)" "0x\\1," page ${page})
file(CONFIGURE OUTPUT page.inc CONTENT "${page}\n")

# It reaches the runtime through libtenon alone; tests/host/cli/test_linkage.py checks that.
tenon_add_library(server
  SOURCES server.cpp
          anthropic/history.cpp anthropic/replies.cpp anthropic/requests.cpp anthropic/tools.cpp
          base/api_error.cpp base/charge.cpp base/event_loop.cpp base/hide_paths.cpp base/json.cpp
          base/json_source.cpp base/key_ring.cpp base/log_writer.cpp base/logger.cpp
          base/members.cpp base/near_miss.cpp base/options.cpp
          decisions/systemone.cpp decisions/tool_candidate.cpp
          http/access.cpp http/exchange.cpp http/listener.cpp http/model_list.cpp http/page.cpp
          http/routes.cpp http/status.cpp
          jobs/cache_fields.cpp jobs/cost.cpp jobs/embedding_prompt.cpp jobs/fields.cpp
          jobs/generation_fields.cpp jobs/job.cpp jobs/media_fields.cpp jobs/metrics.cpp
          jobs/prompt.cpp jobs/rate_limit.cpp jobs/reasoning_fields.cpp jobs/responder.cpp
          jobs/submission.cpp jobs/tool_list.cpp jobs/truncation.cpp jobs/unsupported_fields.cpp
          models/attachment.cpp models/catalog.cpp models/chat_format.cpp models/model_pool.cpp
          models/question.cpp models/served_model.cpp
          openai/custom_tool.cpp openai/embeddings.cpp openai/replies.cpp openai/requests.cpp
          openai/response_input.cpp openai/response_request.cpp openai/response_writer.cpp
          openai/tools.cpp
          rerank/rerank.cpp
  PUBLIC Tenon::tenon tenon_support
  PRIVATE tenon_file_io Boost::url nlohmann_json::nlohmann_json OpenSSL::Crypto
          prometheus-cpp::core)
target_include_directories(tenon_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Asio's fences only add to the order that its locks give, so the sanitizer misses nothing.
if(TENON_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(tenon_server PRIVATE -Wno-tsan)
endif()
