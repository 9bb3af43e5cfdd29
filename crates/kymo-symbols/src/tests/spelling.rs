//! Names alone, among them those of compilers that the tests cannot run.

use crate::fortran::Dialect;
use crate::{demangle, plain_names, shorten};

#[track_caller]
fn assert_names(dialect: Dialect, is_outlined: bool, cases: &[(&str, &str)]) {
    for &(symbol, name) in cases {
        let frame = demangle::function(symbol, dialect);
        assert_eq!((&*frame.function, frame.is_outlined), (name, is_outlined), "{symbol}");
    }
}

#[test]
fn c_names_lose_only_clone_suffixes() {
    let cases = [
        ("f", "f"),
        ("dgemm_", "dgemm_"),
        ("_Quit", "_Quit"),
        ("_Reset", "_Reset"),
        ("_Zero", "_Zero"),
        ("omp_get_wtime", "omp_get_wtime"),
        ("f.constprop.0.isra.0.cold", "f"),
        ("f.part.3.lto_priv.0", "f"),
        ("f.llvm.8713", "f"),
        ("f.localalias", "f"),
        ("f.arch_x86_64_v3.0", "f"),
        ("f._Msve2", "f"),
        ("f.resolver.cold", "f"),
        ("f._loopfn.0", "f"),
        ("_ZGVdN4v_sin", "sin"),
        ("runtime.mallocgc", "runtime.mallocgc"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
    ];
    assert_names(Dialect::Unknown, false, &cases);
}

#[test]
fn cpp_names_lose_parameters_return_types_and_tags() {
    let cases = [
        ("_ZN9LAMMPS_NS9PairLJCut7computeEii.cold", "LAMMPS_NS::PairLJCut::compute"),
        ("_Z3maxIiET_S0_S0_", "max<int>"),
        ("_ZN1a4nameB5cxx11Ev", "a::name"),
        ("_ZNK1AclEi", "A::operator()"),
        ("_ZN1AltERKS_", "A::operator<"),
        ("_ZN1AD2Ev", "A::~A"),
        ("_ZN12_GLOBAL__N_11fEv", "(anonymous namespace)::f"),
        ("_ZTv0_n24_N1A1fEv", "A::f"),
        ("_ZTch0_v0_n32_N1A5cloneEv", "A::clone"),
        ("_Z4nextPZ4nextvE14_Z4nextv.Frame.actor", "next"),
        ("_ZN1a1fEPZNS_1fIdEE1GT_E21_ZN1a1fIdEE1GT_.Frame.destroy.cold", "a::f<double>"),
        ("_Z1fIiJEvEvv", "f<int, void>"),
        ("_Z1fIJEJEiEvv", "f<int>"),
        ("_Z1fIXadL_ZN1AcmEiEEiEvv", "f<&A::operator,(int), int>"),
        ("_sub_I_65535_0.0", "static initialisers"),
        ("_ZTW5cache", "thread-local initialisers"),
        ("_ZZ1fiEN5Local1gEv", "f::Local::g"),
        ("_ZZ1fiENKUliE_clEi", "f::{lambda(int)#1}::operator()"),
    ];
    assert_names(Dialect::Unknown, false, &cases);
}

#[test]
fn a_cpp_name_that_doubles_thirty_times_stays_mangled() {
    let doubled = |times| {
        let pairs = "123456789ABCDEFGHIJKLMNOPQRSTU".chars().take(times).map(|last| format!("S0_IS{last}_S{last}_E"));
        format!("_Z1fI1AIiiE{}Evv", pairs.collect::<String>())
    };
    let cases = [(&*doubled(1), "f<A<int, int>, A<A<int, int>, A<int, int> > >"), (&doubled(30), &doubled(30))];
    assert_names(Dialect::Unknown, false, &cases);
}

#[test]
fn fortran_names_read_module_and_routine() {
    let cases = [
        ("__m_MOD_r.constprop.0", "m::r"),
        ("__m.part_MOD_r", "m::r"),
        ("__m.avx_kernels_MOD_r", "m::r"),
        ("helper.12", "helper"),
        ("_QMmPr", "m::r"),
        ("_QPr", "r"),
        ("_QMmodSs1modSs2modFsubPfun", "mod::sub::fun"),
        ("_QFhostPr", "host::r"),
        ("_QFPr", "r"),
        ("_QQmain", "main program"),
        ("m_mp_r_", "m::r"),
        ("host_IP_r_", "host::r"),
        ("m_mp_host_IP_r_", "m::host::r"),
    ];
    assert_names(Dialect::Unknown, false, &cases);
    assert_names(Dialect::Gfortran, false, &[("dgemm_", "dgemm"), ("stop_mp_run_", "stop_mp_run"), ("_x_", "_x_")]);
}

#[test]
fn outlined_names_give_their_host() {
    let cases = [
        ("f._omp_fn.0.cold", "f"),
        ("f$_omp_fn$1", "f"),
        ("f._omp_cpyfn.2", "f"),
        ("legacy_._omp_fn.0", "legacy"),
        ("_Z1fi.omp_outlined_debug__.omp_outlined", "f"),
        ("_QMmPr..omp_par.2", "m::r"),
        ("__omp_offloading_47_69b597__QQmain_l25..omp_par", "main program"),
        ("__nv_legacy__F1L12_1_", "legacy"),
        ("L_m_mp_r__12__par_region0_2_0", "m::r"),
        ("m_mp_r_.DIR.OMP.PARALLEL.2", "m::r"),
        (".omp_outlined._debug__.3", "[openmp region]"),
        (".omp_task_entry.", "[openmp region]"),
        (".omp.reduction.reduction_func", "[openmp region]"),
    ];
    assert_names(Dialect::OtherFortran, true, &cases);
}

#[test]
fn short_names_keep_the_last_scope() {
    for (name, short) in [
        ("main", "main"),
        ("solver::step", "solver::step"),
        ("LAMMPS_NS::PairLJCut::compute", "PairLJCut::compute"),
        ("std::vector<std::pair<int, a::B>, c<(1)>(2)> >::push_back<int>", "vector::push_back"),
        ("a::B<int>::operator<", "B::operator<"),
        ("a::B::operator<< <c::D>", "B::operator<<"),
        ("a::B::operator< <c::D>", "B::operator<"),
        ("a::B::operator->", "B::operator->"),
        ("a::B<&C::operator> >::operator()<int>", "B::operator()"),
        ("a::B::operator std::vector<int>", "B::operator std::vector"),
        ("a::B::operator new[]", "B::operator new[]"),
        ("a::(anonymous namespace)::f", "a::f"),
        ("a::B::f::{lambda(c::D)#1}::operator()", "B::f::{lambda}"),
        ("f::$_0::operator()", "f::{lambda}"),
        ("<a::B<T> as c::D<fn() -> u8>>::f", "B::f"),
        ("core::ops::<impl c::D for a::B>::f", "B::f"),
        ("a::b::f::<c::D>::{closure#0}", "b::f::{closure}"),
        ("a::B::f<int>@plt", "B::f@plt"),
        ("a::b::f<int>(c::D) const [x.cpp:3]", "b::f(c::D) const [x.cpp:3]"),
        ("f(std::map<std::string, std::vector<double> > const&)", "f(…)"),
        ("a::B<int>::f | a::B<long>::g", "B::f | B::g"),
        ("a::B<int>::f #2", "B::f #2"),
        ("[libé.so+0x10]", "[libé.so+0x10]"),
        ("", ""),
    ] {
        assert_eq!(shorten(name), short);
    }
}

#[test]
fn parameters_are_kept_beside_the_name() {
    for (symbol, parameters) in [
        ("_ZNK1AclEi", Some("(int) const")),
        ("_ZZ1fiENKUldE_clEd", Some("(double) const")),
        ("_Z1fPFviE", Some("(void (*)(int))")),
        ("_ZNK1AcviEv", Some("() const")),
        ("_Z1fRA3_i", Some("(int (&) [3])")),
        ("_Z1fIJEEvDpOT_i", Some("(int)")),
        ("f", None),
    ] {
        assert_eq!(demangle::function(symbol, Dialect::Unknown).parameters.as_deref(), parameters, "{symbol}");
    }
}

#[test]
fn a_plain_name_has_nothing_that_tells_it_from_another() {
    assert_eq!(plain_names("A::operator()(int) const [a.cpp #2]"), ["A::operator()"]);
    assert_eq!(
        plain_names("(anonymous namespace)::f | A::operator|(A) | 3 more"),
        ["(anonymous namespace)::f", "A::operator|", "3 more"]
    );
    assert_eq!(plain_names("operator new[]"), ["operator new[]"]);
}
