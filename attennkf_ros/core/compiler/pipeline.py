"""Compiling a kernel only as far as its callers need.

numba optimises every function together with all that it calls, and makes machine code for it, so a leaf is worked on
again at each level above it. Python never calls a kernel's machine code, so here only the entry does that, once.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import LoweringPass, register_pass
from numba.core.typed_passes import NativeLowering

# Passes for closures, `with`, array expressions and numba's own inlining, which kernels do not use.
_UNUSED = {"inline_closure_likes", "inline_inlinables", "inline_overloads", "nopython_rewrites", "with_lifting"}


class _KernelLibrary(JITCodeLibrary):
    """LLVM's form of one kernel, without its callees."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """With each callee once, however many others call it."""
        found: list[Any] = [self]
        for library in found:  # which grows
            if isinstance(library, _KernelLibrary):
                found += [callee for callee in dict.fromkeys(library._linking_libraries) if callee not in found]
        module = self._final_module.clone()
        for library in found[1:]:
            if isinstance(library, _KernelLibrary):
                module.link_in(library._final_module, preserve=True)
        for library in found:  # LLVM takes from these only what is already called
            if not isinstance(library, _KernelLibrary):
                module.link_in(library._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr  # another of the entry's kernels may bring it too
        return module


@register_pass(mutates_CFG=False, analysis_only=False)
class _OfferToCallers(LoweringPass):
    _name = "attennkf_offer_to_callers"

    def __init__(self) -> None:
        LoweringPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        key = state.library.__sizeof__  # numba knows a callee by a built-in method, which Python would call
        state.targetctx.insert_user_function(key, state.cr.fndesc, [state.library])
        state["cr"] = state.cr._replace(cfunc=key)
        return True


class _Arguments(tuple[Any, ...]):
    def __str__(self) -> str:
        """Every pass prints them for its listeners, and the state's type fills pages."""
        return f"{len(self)} arguments"


class KernelCompiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.flags.no_compile, state.args = True, _Arguments(state.args)
        state.library = _KernelLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        passes = DefaultPassBuilder.define_nopython_pipeline(state)
        passes.passes = [(step, text) for step, text in passes.passes if step.name() not in _UNUSED]
        passes.add_pass_after(_OfferToCallers, NativeLowering)
        passes.finalize()
        return [passes]
