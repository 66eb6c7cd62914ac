/* libtenon: runs language models inside your program. docs/libtenon.md is the guide.
 *
 * Errors.     A fallible call returns NULL, or an error that you release. When it fails, it leaves
 *             its handles, strings and lists empty, and none of its callbacks comes later.
 * Ownership.  What you pass in is copied before the call returns. A handle keeps alive all that it
 *             needs, so release handles in any order. Releasing NULL does nothing.
 * Structs.    One that begins with `size` may grow. Zero it, set `size` to its sizeof, then set the
 *             fields that you care about.
 * Constants.  A later minor may add more. Take an unknown kind of error as INTERNAL and an unknown
 *             reason as finished, and ignore an unknown part, event, stage or log level.
 * Reports.    One in JSON may gain keys. Bytes that are not UTF-8 become U+FFFD there.
 * Outputs.    A file or a folder appears whole or not at all, and never replaces the call's inputs.
 * Threads.    [any]    Any thread, any number at once, and inside callbacks.
 *             [blocks] As [any], but an error inside a callback, where it could deadlock.
 *             [last]   Any thread, and inside callbacks, but as the last use of the handle.
 * Callbacks.  They must not throw or longjmp. What they are given lasts until they return. */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include <tenon/api/base.h>
#include <tenon/api/events.h>
#include <tenon/api/files.h>
#include <tenon/api/generate.h>
#include <tenon/api/hub.h>
#include <tenon/api/media.h>
#include <tenon/api/memory.h>
#include <tenon/api/merge.h>
#include <tenon/api/model.h>
#include <tenon/api/pin.h>
#include <tenon/api/plugins.h>
#include <tenon/api/quantize.h>
#include <tenon/api/reply.h>
#include <tenon/api/reports.h>
#include <tenon/api/request.h>
#include <tenon/api/rerank.h>
#include <tenon/api/runtime.h>
#include <tenon/api/sampling.h>
#include <tenon/api/settings.h>
#include <tenon/api/text.h>

#endif
