"""Rebuild replies under real chat templates, and compare with the form that each model writes.

python -m benchmarks.scoring.real_templates LLAMA_CPP/models/templates
"""

import sys
from pathlib import Path

from modelvouch.endpoints.counting import Counter
from modelvouch.scoring.templates import rebuild
from modelvouch.wire.chat import ChatRequest, ToolCall, Written, as_message, saying
from modelvouch.wire.scores import locate, pieces

_CITY = {"city": {"type": "string", "description": "Where"}}
_TOOL = {
    "name": "rain",
    "description": "Rain",
    "parameters": {"type": "object", "properties": _CITY},
}
_PLAIN, _THOUGHT = Written(text="No."), Written(reasoning="Hm.", text="No.")
_CALLED = Written(reasoning="Hm.", tool_calls=(ToolCall("rain", '{"city":"Oslo"}'),))
_LOOP = [*saying("Rain?"), as_message(_CALLED), {"role": "tool", "content": "Dry."}]
_QWEN_CALL = '<tool_call>\n{"name": "rain", "arguments": {"city": "Oslo"}}\n</tool_call>'
_CALLS, _SEP = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>", "<｜tool▁sep｜>"
_ANALYSIS = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
# By template: the reply, the conversation, how the prompt ends, and how the reply begins.
EXPECTED = {
    "Qwen-Qwen3-0.6B": [
        (_PLAIN, None, "assistant\n<think>\n\n</think>\n\n", "No.<|im_end|>"),
        (_THOUGHT, None, "assistant\n", "<think>\nHm.\n</think>\n\nNo.<|im_end|>"),
        (_THOUGHT, _LOOP, "assistant\n", "<think>\nHm.\n</think>\n\nNo.<|im_end|>"),
        (_CALLED, None, "assistant\n", f"<think>\nHm.\n</think>\n\n{_QWEN_CALL}"),
    ],
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": [
        (_THOUGHT, None, "<｜Assistant｜><think>\n", "Hm.\n</think>\n\nNo.<｜end"),
        (_CALLED, None, "<think>\n", f"Hm.\n</think>\n\n{_CALLS}function{_SEP}rain\n```json\n"),
    ],
    "deepseek-ai-DeepSeek-V3.1": [
        (_PLAIN, None, "<think></think>", "No.<｜end"),
        (_THOUGHT, None, "<｜Assistant｜><think>", "Hm.</think>No.<｜end"),
        (_PLAIN, _LOOP, "<｜tool▁output▁end｜>", "No.<｜end"),
        (_CALLED, None, "<think>", f'Hm.</think>{_CALLS}rain{_SEP}{{"city": "Oslo"}}'),
    ],
    "deepseek-ai-DeepSeek-V3.2": [
        (_PLAIN, None, "</think>", "No.<｜end"),
        (_THOUGHT, None, "<｜Assistant｜><think>", "Hm.</think>No.<｜end"),
        (_THOUGHT, _LOOP, "\n\n<think>", "Hm.</think>No.<｜end"),
        (_CALLED, None, "<think>", "Hm.</think>\n\n<｜DSML｜function_calls>"),
    ],
    "openai-gpt-oss-120b": [
        (_THOUGHT, None, "<|start|>assistant", f"{_ANALYSIS}<|channel|>final<|message|>No."),
        (_THOUGHT, _LOOP, "<|start|>assistant", f"{_ANALYSIS}<|channel|>final<|message|>No."),
        (_CALLED, None, "<|start|>assistant", f"{_ANALYSIS} to=functions.rain<|channel|>"),
    ],
}

if __name__ == "__main__":
    wrong = 0
    for name, cases in EXPECTED.items():
        template = Counter(template=Path(sys.argv[1], f"{name}.jinja").read_text(encoding="utf-8"))
        for written, messages, end, start in cases:
            tools = (
                (_TOOL,)
                if "tools" in template.template and (messages or written.tool_calls)
                else ()
            )
            request = ChatRequest(
                messages=messages or saying("Rain?"), max_tokens=1, tools=tools, written=written
            )
            prompt, reply = rebuild(template, request)
            is_right = prompt.endswith(end) and reply.startswith(start)
            is_right = is_right and bool(locate(pieces(request), reply))
            wrong += not is_right
            print("right" if is_right else "WRONG", name, repr(prompt[-30:]), repr(reply[:90]))
    sys.exit(bool(wrong))
